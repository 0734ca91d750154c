"""Training a judge: the head on the frozen encoder first, then the encoder's upper half, choosing by validation.

Fitting the head first gives the encoder useful gradients from its first step, so a few epochs are enough.
"""

import io
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.models.judge.cases import Solved, at_each_level, choose
from plurule_spark.models.judge.encoder import Encoder
from plurule_spark.models.judge.head import Calibration
from plurule_spark.models.judge.network import Judge
from plurule_spark.models.judge.saved import Epoch
from plurule_spark.progress import bar, say
from plurule_spark.settings import JudgeSettings

LEVELS = 3  # of `at_each_level`
UNKNOWN = -100  # a target that cross_entropy skips
HEAD_PENALTY, CALIBRATION_PENALTY = 0.25, 2.0
# A violation is matched against its community's rules and against a sample of all rules. The sample teaches what
# a short list cannot, such as that rules about titles are seldom broken by comments.
OWN_RULES_WEIGHT, SAMPLE_WEIGHT, SAMPLE_SIZE = 0.6, 0.1, 1024
WARM_UP = 0.1  # the share of the steps in which the learning rate rises


def count_citations(train: Sequence[Solved]) -> dict[str, dict[str, int]]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for solved in train:
        if solved.rule is not None:
            counts[solved.case.subreddit][solved.case.rules[solved.rule].name] += 1
    return {subreddit: dict(names) for subreddit, names in counts.items()}


def mixed_precision(device: torch.device) -> torch.autocast:
    """Multiplies in bfloat16 where the hardware does so itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native)


def minimize(parameters: Iterable[nn.Parameter], losses: Callable[[], Iterable[Tensor]]) -> None:
    """Minimize a smooth sum, whose terms are given one at a time so that it need not fit in memory."""
    optimizer = torch.optim.LBFGS(parameters, max_iter=40, history_size=10, line_search_fn="strong_wolfe")

    def total() -> float:
        optimizer.zero_grad()
        value = 0.0
        for loss in losses():
            torch.autograd.backward(loss)
            value += loss.item()
        return value

    optimizer.step(total)
    optimizer.zero_grad()


class Lessons:
    """Solved cases as tensors, each at every level of context in turn."""

    def __init__(self, judge: Judge, solved: Sequence[Solved]) -> None:
        device, levels = judge.encoder.device, [level for own in solved for level in at_each_level(own)]
        self.count = len(solved)
        with mixed_precision(device):
            self.inputs = judge.read([own.case for own in levels])
        self.is_violation = torch.tensor([own.is_violation for own in levels], device=device)
        self.rule = torch.tensor([UNKNOWN if own.rule is None else own.rule for own in levels], device=device)

    def at_random_levels(self, chosen: Iterable[int], rng: random.Random) -> Tensor:
        return torch.tensor([LEVELS * number + rng.randrange(LEVELS) for number in chosen], device=self.rule.device)


class Trainer:
    """Fits a judge. After each epoch it writes a checkpoint, from which the same training goes on."""

    def __init__(
        self, encoder: Encoder, train: Sequence[Solved], val: Sequence[Solved], settings: JudgeSettings, seed: int
    ) -> None:
        self.settings, self.seed = settings, seed
        self.judge = Judge(encoder, settings.max_tokens, count_citations(train)).to(encoder.device)
        self.learned_rules = all(solved.rule is not None for solved in train if solved.is_violation)
        self.train, self.val = Lessons(self.judge, train), Lessons(self.judge, val)
        rule_vectors = self.train.inputs.rule_vectors[:-1]
        sample = random.Random(seed).sample(range(len(rule_vectors)), min(SAMPLE_SIZE, len(rule_vectors)))
        self.sampled_rules = rule_vectors[sample]
        self.tuned = [weight for weight in encoder.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(self.tuned, settings.learning_rate, fused=True)
        self.epochs: list[Epoch] = []
        self.best: dict[str, Tensor] = {}

    def fit(self, checkpoint: str) -> Judge:
        """Train, or go on from the checkpoint, and return the judge as it was after its best epoch."""
        if files.exists(checkpoint):
            self.restore(checkpoint)
            say(f"Resuming after epoch {self.epochs[-1].number} of {self.settings.epochs}.")
        for number in range(len(self.epochs), self.settings.epochs + 1):
            if number == 0:
                self.fit_head()
            else:
                self.tune_encoder(number)
            epoch = self.validate(number)
            if all(epoch.loss < earlier.loss for earlier in self.epochs):
                self.best = self.changing_weights()
            self.epochs.append(epoch)
            self.store(checkpoint)
        self.judge.load_state_dict(self.best, strict=False)
        return self.judge

    def loss(self, cases: Tensor, comment_vectors: Tensor) -> Tensor:
        """The summed loss of some training cases."""
        head, train = self.judge.head, self.train
        violation, wanted = head.read(train.inputs, cases, comment_vectors)
        loss = binary_cross_entropy_with_logits(violation, train.is_violation[cases].float(), reduction="sum")
        has_rule = train.rule[cases] != UNKNOWN
        cases, violation, wanted = cases[has_rule], violation[has_rule], wanted[has_rule]
        own = head.score(train.inputs, cases, violation, wanted).rules
        right, sample = own.gather(1, train.rule[cases, None]), head.rules(self.sampled_rules)
        among_sample = torch.cat([right, wanted @ sample.T + head.priors(sample)], dim=1)
        loss = loss + OWN_RULES_WEIGHT * cross_entropy(own, train.rule[cases], reduction="sum")
        return loss - SAMPLE_WEIGHT * among_sample.log_softmax(1)[:, 0].sum()

    def embed_comments(self, lessons: Lessons) -> Tensor:
        with mixed_precision(self.judge.encoder.device):
            return self.judge.embed_comments(lessons.inputs)

    def fit_head(self) -> None:
        head, inputs, vectors = self.judge.head, self.train.inputs, self.embed_comments(self.train)
        head.fit_scales(vectors, inputs.rule_vectors[:-1])
        every_case = self.train.at_random_levels(range(self.train.count), random.Random(self.seed))

        def losses() -> Iterable[Tensor]:
            for cases in every_case.split(1024):
                yield self.loss(cases, vectors[inputs.comment_rows[cases]])
            yield HEAD_PENALTY * torch.stack([weight.square().sum() for weight in head.parameters()]).sum()

        minimize(head.parameters(), losses)
        if not self.judge.citations:
            head.likeness.data.fill_(1.0)  # no label named a rule, so the one that reads most like the comment is taken

    def tune_encoder(self, epoch: int) -> None:
        """Pass once over the training cases. The head stays as it is."""
        encoder, settings, inputs = self.judge.encoder, self.settings, self.train.inputs
        rng = random.Random(f"{self.seed} {epoch}")
        tokens = encoder.tokenize(inputs.comments, settings.max_tokens)
        tokens = [tokens[row] for row in inputs.comment_rows[::LEVELS].tolist()]
        # Batches of similar length need little padding, and the noise makes them differ between epochs.
        order = sorted(range(len(tokens)), key=lambda number: len(tokens[number]) * rng.uniform(0.85, 1.15))
        batches = [order[start : start + settings.batch_size] for start in range(0, len(order), settings.batch_size)]
        rng.shuffle(batches)
        with bar(f"epoch {epoch} of {settings.epochs}", len(order), "comment") as progress:
            for step, batch in enumerate(batches):
                done = (epoch - 1 + (step + 0.5) / len(batches)) / settings.epochs
                rate = settings.learning_rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
                self.optimizer.param_groups[0]["lr"] = rate
                with mixed_precision(encoder.device):
                    vectors = encoder([tokens[number] for number in batch], encoder.depths)
                loss = self.loss(self.train.at_random_levels(batch, rng), vectors) / settings.batch_size
                torch.autograd.backward(loss, inputs=self.tuned)
                nn.utils.clip_grad_norm_(self.tuned, 1.0)
                self.optimizer.step()
                self.optimizer.zero_grad()
                progress.update(len(batch))

    def validate(self, number: int) -> Epoch:
        """Calibrate the judge on the validation cases, and score it there, averaging over the levels."""
        val, calibration = self.val, self.judge.calibration
        scores = self.judge.head(val.inputs, self.embed_comments(val))
        positions = torch.arange(val.inputs.rule_rows.shape[1], device=val.rule.device)
        # Any rule is right for a violation of an unknown rule.
        right_rules = (positions == val.rule[:, None]) | (val.is_violation & (val.rule == UNKNOWN))[:, None]
        is_right = torch.cat([~val.is_violation[:, None], right_rules], dim=1)
        start = calibration.weights.new_tensor(Calibration.START)

        def loss() -> Tensor:
            log_probabilities: Tensor = calibration(scores, val.inputs)
            return -log_probabilities.masked_fill(~is_right, -math.inf).logsumexp(1).sum() / LEVELS

        calibration.weights.data.copy_(start)
        minimize(
            calibration.parameters(),
            lambda: [loss() + CALIBRATION_PENALTY * (calibration.weights - start).square().sum()],
        )
        answers = [choose(row, self.learned_rules) for row in calibration(scores, val.inputs).exp().tolist()]
        accuracy = is_right[range(len(answers)), answers].float().mean().item()
        epoch = Epoch(number, loss().item() / val.count, accuracy)
        if not math.isfinite(epoch.loss):
            raise UserError("Training diverged. Lower judge.learning_rate.")
        stage = f"Epoch {number} of {self.settings.epochs}" if number else "Before fine-tuning"
        say(f"{stage}: validation loss {epoch.loss:.3f}, accuracy {epoch.accuracy:.1%}")
        return epoch

    def changing_weights(self) -> dict[str, Tensor]:
        """A copy of the judge's state, without the encoder's frozen half."""
        frozen = {name for name, weight in self.judge.named_parameters() if not weight.requires_grad}
        return {
            name: value.to("cpu", copy=True) for name, value in self.judge.state_dict().items() if name not in frozen
        }

    def store(self, checkpoint: str) -> None:
        state = {
            "weights": self.changing_weights(),
            "best": self.best,
            "optimizer": self.optimizer.state_dict(),
            "epochs": msgspec.to_builtins(self.epochs),
        }
        torch.save(state, content := io.BytesIO())
        files.write_bytes(checkpoint, content.getvalue())

    def restore(self, checkpoint: str) -> None:
        try:
            state: dict[str, Any] = torch.load(io.BytesIO(files.read_bytes(checkpoint)), "cpu", weights_only=True)
        except Exception as error:  # torch has no one error for a file that it cannot read
            raise UserError(f"{checkpoint} is damaged. Delete it, and training starts afresh.") from error
        self.judge.load_state_dict(state["weights"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        self.best, self.epochs = state["best"], msgspec.convert(state["epochs"], list[Epoch])
