# SYNTHETIC. A language model wrote every line here. None is from Reddit.
#
# match.method=cited learns from these what moderators in general sound like. No line belongs to a
# community, and the embedding model carries them over to other languages.

# A rule was broken, and the line does not say which.
no_reason:
  - Your comment has been removed.
  - Your comment has been removed because it breaks one of our rules.
  - Unfortunately, your post was taken down for the following reason.
  - Removed by the mod team.
  - Please read the rules before you comment again.
  - Take a moment to look over our guidelines in the sidebar.
  - Make sure that your future posts follow the subreddit's rules.
  - This violates rule 3 and has been taken down.
  - Rule 2.
  - Rule 4, please.
  - See rule 6.
  - Removed under rule 7. This is your only warning.
  - Please mind rule 1 when you reply to people.
  - That is against rule 5, don't do it again.
  - Rule 9 applies here too, so knock it off.
  - Friendly reminder of rule 2 for this one.
  - Hi u/…, unfortunately your comment was removed. If you have questions, message the moderators.
  - Thank you for contributing. Sadly we had to remove your comment, as it does not follow our guidelines.
  - Consider this a warning.
  - Do it again and you will be banned.
  - Further offences may lead to a temporary or permanent ban.
  - You have been banned for seven days for this comment.
  - You were told before not to do this. Enjoy your time off.
  - We don't allow that here.
  - This kind of comment is not welcome in this community.
  - That is not okay. Cut it out.
  - Knock it off, both of you.
  - Your point is fair, but the last sentence crosses the line. Leave that out next time.
  - Ton commentaire a été supprimé car il enfreint la règle 2.
  - Dein Kommentar wurde entfernt, weil er gegen unsere Regeln verstößt.
  - Tu comentario fue eliminado por incumplir las normas.
  - Komentarz usunięty za łamanie regulaminu.
  - ルール違反のため、コメントを削除しました。

# What notices put around their reason.
courtesy:
  - Hello u/…, thank you for your submission to r/example!
  - If you think that we got this wrong, send us a modmail.
  - Questions or appeals? Message the moderators.
  - Replies to this account are not read.
  - A moderator took this action, and not a bot.
  - The moderators have the final say.
  - You may edit it and post it again.
  - This thread is now locked.
  - Thanks for understanding.
  - Stay polite when you write to the moderators.
  - Rude or abusive modmail will be ignored.
  - We filter new accounts to keep spam down.

# The warnings for the rules that many communities have.
reasons:
  civility:
    - Be civil.
    - Please be nice to other users.
    - No personal attacks.
    - Removed for insults.
    - There is no need to insult anyone. Attack the argument and not the person.
    - You can disagree without being rude. Watch your tone.
    - Calling people stupid is not acceptable here.
    - Please don't swear at other members.
    - Stop harassing this user and leave them alone.
    - Your comment is needlessly hostile, so tone it down.
    - Show some respect or go somewhere else.
    - I understand that you are upset, but you can't talk to people like that.
    - Merci de rester courtois, pas d'insultes ici.
    - Bitte bleib sachlich und lass die Beleidigungen.
    - Комментарий удалён за оскорбления.
  trolling:
    - Quit baiting people. Trolls get banned.
    - No trolling.
    - You are only here to provoke a fight, so cut out the flame bait.
  hate:
    - Slurs are never tolerated.
    - Racist, sexist and homophobic remarks get you banned from this sub.
    - No hate speech or bigotry.
  violence:
    - Do not threaten anyone or wish harm on them.
    - Calls for violence are not allowed, even as a joke.
  promotion:
    - No advertising, please.
    - Stop spamming your channel here.
    - Self-promotion is not allowed, so I have taken your link down.
    - Affiliate links and discount codes are forbidden.
    - No se permite publicidad.
  trade:
    - No buying, selling or trading in the comments.
    - Please don't ask for money or donations.
  off_topic:
    - Please stay on topic.
    - This has nothing to do with this sub. Take it somewhere else.
    - Keep your comments relevant to the subject.
  politics:
    - Leave politics out of it, please.
    - This isn't the place for religious or political arguments.
    - Don't start a partisan fight about politicians here.
    - Niente politica qui per favore.
  low_effort:
    - Low effort comments add nothing.
    - Top-level comments must be a serious attempt at an answer, and yours is a joke.
  misinformation:
    - Please don't spread misinformation.
    - You are presenting a rumour as fact.
    - Back up your claims with a source.
  spoilers:
    - Tag your spoilers.
    - Don't give away the ending.
  piracy:
    - Do not ask for or link to pirated content.
    - No illegal streams or cracked downloads.
  crime:
    - Don't encourage people to break the law.
    - Advice on committing a crime is forbidden.
  advice:
    - Giving medical advice is not permitted here.
    - Don't diagnose people or tell them what to take.
  privacy:
    - Do not post other people's personal information.
    - No doxxing. Hide names and addresses.
  adult:
    - Keep it safe for work, please.
    - Sexual or creepy comments are not allowed.
  gatekeeping:
    - No gatekeeping. Everybody is welcome here, so don't tell people to leave.
  brigading:
    - Do not send people to vote or comment in other subs.
    - No brigading or drama from other communities.

# No rule was broken by the comment that is answered.
other:
  - Approved, it should show up now.
  - Sorry, the spam filter caught your comment by mistake. I have restored it.
  - Your comment was held because your account is new. I approved it by hand.
  - You don't have enough karma yet, so the bot hides your comments. It will sort itself out soon.
  - Your account seems to be shadowbanned by Reddit. You can appeal to the admins.
  - Welcome to the community! Glad to have you.
  - Thanks for the report, we have dealt with it.
  - Thanks for letting us know. That spammer is banned now.
  - We removed their comment and gave them a week off.
  - He was banned for trolling and insulting people, after several warnings.
  - That user had a long history of harassment, which is why we acted.
  - Done.
  - Fixed, thank you!
  - Taken care of.
  - I will look into it and get back to you.
  - Let me ask the rest of the team.
  - Please send us a modmail and we will sort it out.
  - If you see anyone breaking the rules, please report it. We can't read everything.
  - Use the report button for trolls and scams, and we will handle them.
  - We get a huge amount of spam and scam bots every day. Most of it is filtered before you see it.
  - We are thinking about changing that rule. What does everybody think?
  - The rule exists because political threads always ended in fights.
  - Rule 3 was added last year after a vote, and we enforce it as evenly as we can.
  - In general we allow some self-promotion as long as the person also takes part in the community.
  - It depends on the context. We look at the history, the intent and how often it happens.
  - We usually warn first, then give a short ban, and only then a permanent one.
  - Our policy is that off-topic chat is fine in the weekly thread.
  - That doesn't break any rule, you are fine.
  - Yes, that is allowed. Go ahead and share it.
  - No, this isn't spam. They asked us for permission first.
  - People reported this, but I see nothing wrong with it, so it stays up.
  - Good question! Recommending a product that you like does not count as advertising.
  - You did nothing wrong. My warning was meant for the other person.
  - Thank you for keeping this respectful. This is how a debate should go.
  - I appreciate everyone being so civil about a touchy political subject today.
  - You are right, I made a mistake. I have lifted the ban.
  - Fair criticism. Moderating is hard and we don't always get it right.
  - We are volunteers and we try to be fair to both sides. Nobody is being censored for an opinion.
  - I personally dislike those posts too, but I don't think we should forbid them.
  - I have no idea why the other sub removed it. Their rules are not ours.
  - I didn't remove anything. Maybe the author deleted it.
  - Thanks for the feedback, I will bring it up with the other moderators.
  - Could you make this its own post? More people should see it.
  - I have pinned this and added it to the wiki.
  - Your flair has been updated.
  - The daily thread is late because the bot was down.
  - Here is the link to the announcement.
  - Congratulations to this week's winners!
  - Thank you all for the awards and the kind words.
  - Happy birthday! Have a great day.
  - Haha, that is brilliant.
  - I agree completely.
  - I don't think that is true. The numbers were different last time I checked.
  - Prices went up a lot this year, and I doubt that they will come down.
  - The election could change the law on this, but it is too early to tell.
  - Be careful, everyone. Scammers are sending private messages, so never share your password.
  - Please take care of yourself, and talk to someone if you feel low.
  - Don't forget to sign up for Friday's event!
  - Try turning it off and on again, and check the settings page.
  - Can you tell me more about what happened?
  - We are looking for new moderators. Apply if you are interested.
  - Verified. This person is who they say they are.
  - Merci pour le signalement, c'est réglé.
  - Oui, c'est autorisé, aucun problème.
  - Danke für den Hinweis, ich habe den Kommentar freigeschaltet.
  - Wir diskutieren gerade im Team, ob wir die Regel ändern.
  - Bienvenido, ya aprobé tu comentario.
  - Obrigado pela sugestão, vamos pensar nisso.
  - Hai ragione, ho sbagliato io. Ripristinato.
  - Goede vraag, dat mag gewoon.
  - Dzięki za zgłoszenie, już się tym zajęliśmy.
  - Спасибо, всё в порядке, комментарий одобрен.
  - ご報告ありがとうございます。対応しました。
