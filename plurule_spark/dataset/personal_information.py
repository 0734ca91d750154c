"""Telling by its wording whether a rule is about personal information.

A needless hit costs some instances and a miss can publish someone's address, so the patterns are generous.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from plurule_spark.schema.reddit import Rule

# These count anywhere in a rule. A subreddit's stated language is often wrong, so all of them are tried.
PHRASES = {
    "any": r"\bdox(?!y[cl]|ie|a\b|olog|epin)|\banti-?dox|\bdoks[oi]|\bpii\b|\b(?:gdpr|rgpd|dsgvo|lgpd|kvkk|hipaa)\b",
    "en": (
        r"\b(?:personal|private|confidential|sensitive|identifying|identifiable|contact)"
        r"(?:[ ,/]+(?:or|and|&|user|pictures|photos|\w+(?:al|ive|ing|able|ate))){0,4}"
        r"[ /-](?:info(?!rm(?:al|ed|ative))|data|details|documents)"
        r"|personally.identif|personal identi|\bprivacy|\bde-?anonymi|(?:real|full|legal|last|irl)(?:.life)? names?\b"
        r"|(?:phone|social security|credit card) (?:number|#)|licen[cs]e plate|\bsomeone's identity"
        r"|\b(?:home|street|physical|mailing|postal|e-?mail|ip|your|their|\w+'s) address(?:es)?\b|, addresses[,.)]"
        r"|real.(?:life|world) (?:identit|info)|\b(?:post|shar|leak)\w* addresses|used to identify"
        r"|\b(?:censor|blur|redact)\w* (?:\w+ ){0,3}(?:user ?)?names?\b"
    ),
    "fr": (
        r"(?:info\w*|données?|renseignements?|coordonnées) (?:à caractère )?(?:perso|privé|confidenti)|vie privée"
        r"|numéros? de télé|adresses? (?:postale|personnelle|e-?mail)|\banonymat|\banonymis"
    ),
    "es, pt, it, ca, ro": (
        r"\b(?:informa\w+|info|datos?|dados?|dati|dades|date(?:le|lor)?) (?:cu caracter )?"
        r"(?:personal[ei]?s?\b|pessoa|privad|privat[ei]\b|confiden[cz]ia|sensibili|de contac?to)"
        r"|privacida|vi[dt]a priva[dt]a|viața privată|\banonimato|n[uú]m[eă]r\w* d[ei] tel[eé]f|indirizz\w+ di casa"
    ),
    "de": (
        r"(?:persönlich|privat|personenbezogen|vertraulich)\w* (?:daten|info|angaben)|privatsphäre|datenschutz"
        r"|klarname|kontaktdaten|persönlichkeitsrecht|(?:privat|wohn)adresse"
    ),
    "nl": r"(?:persoons|privé.?|contact)gegevens|(?:persoonlijke|privé).?(?:info|gegevens)|telefoonnummer|anonimise",
    "da, no, sv, is": (
        r"person(?:lig\w* )?(?:op+lysning|uppgift|data)|personlig\w* info|privatliv|personvern|personnummer"
        r"|telefonnum|persónuuppl"
    ),
    "fi, et, hu": (
        r"henkilötie[dt]|yksityisyy|yksityis\w* tie[dt]|puhelinnumero|isikuandme|személyes (?:adat|inform)"
        r"|magánélet|telefonszám"
    ),
    "pl, cs, sk, hr, sl, sr": (
        r"dan\w+ osobow|prywatnoś|numer\w* telefon|osobn\w+ (?:údaj|inform|poda[tc])|soukromí|súkromi|privatnost"
        r"|(?:ličn|osebn)\w+ (?:poda[tc]|inform)|(?:dan|informacj)\w+ (?:prywatn|osobist)|prywatn\w+ (?:dan|inform)"
    ),
    "ru, uk, bg": (
        r"(?:личн|персональн|особист|приватн|конфиденциальн|конфіденційн)\w* (?:дан|[иі]нформ)|докс[иі]н|деанон"
        r"|приватн[оі]ст|номер\w* телефон"
    ),
    "el": r"προσωπικ\w+ (?:δεδομ|στοιχε|πληροφορ)|ιδιωτικότητ|ιδιωτική\w* ζω",
    "tr": r"(?:kişisel|özel) (?:bilgi|veri)|gizlili[kğ]|\bifşa|özel hayat|telefon numara",
    "eo": r"(?:persona|privata)\w* (?:informo|datumo)|privatec",
    "id, tl, vi": r"(?:data|informasi) pribadi|\bprivasi|personal na impormasyon|thông tin cá nhân|quyền riêng tư",
    "zh, ja, ko": r"个人信息|個人(?:情報|資[料訊])|隐私|隱私|人肉搜|起底|プライバシー|개인 ?정보|신상|사생활",
    "ar, he, hi, th": r"معلومات (?:ال)?شخصية|خصوصية|מידע אישי|פרטים אישיים|פרטיות|(?:व्यक्तिगत|निजी) जानकारी|ข้อมูลส่วน",
}
# These count only in a rule's name or reason. In a description they mostly mean something else.
HEADLINE_PHRASES = (
    r"anon[iy]mi[sz]|anonymity|confidentiality|\bopsec\b|\bouting\b|witch.?hunt|\bstalking|\baddresses\b(?! the)"
    r"|\b(?:censor|blur|redact|hide|obscure|remove).{0,40}(?:names?|faces?)\b"
    r"|(?:user ?)?names?\b.{0,60}\b(?:censored|blurred|redacted|hidden|visible)"
    r"|identify (?:people|anyone|someone|others|users)|(?:reveal|expos)\w* .{0,20}identit"
)


def without_accents(text: str) -> str:
    """The text as people type it in a hurry, with a plain apostrophe too."""
    letters = unicodedata.normalize("NFKD", text.replace("\u2019", "'"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def any_of(phrases: Iterable[str]) -> re.Pattern[str]:
    return re.compile(without_accents("|".join(phrases)), re.IGNORECASE)


ANYWHERE = any_of(PHRASES.values())
IN_HEADLINE = any_of([HEADLINE_PHRASES])


@lru_cache(maxsize=100_000)  # a rule comes up once for each of its instances
def mentions(pattern: re.Pattern[str], text: str) -> bool:
    return pattern.search(without_accents(text)) is not None


def is_about_personal_information(rule: Rule) -> bool:
    """Whether the rule forbids sharing personal information, alone or among other things."""
    headline = f"{rule.short_name_clean}\n{rule.violation_reason_clean}"
    return mentions(IN_HEADLINE, headline) or mentions(ANYWHERE, f"{headline}\n{rule.description_clean}")
