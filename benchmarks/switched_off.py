"""Published systems without their own mechanism, where no setting switches it off."""

from torch.nn.functional import cross_entropy

from reelkeep.research.methods.coda_prompt import CodaPrompt
from reelkeep.research.methods.l2p import L2p
from reelkeep.research.methods.st_prompt import StPrompt
from reelkeep.research.methods.trained.framemaker import FrameMaker
from reelkeep.research.methods.trained.hce import Hce
from reelkeep.research.methods.trained.replaying import ReplayingMethod
from reelkeep.research.methods.trained.tsn import TsnIcarl


class WithoutPrompts:
    def encode(self, queries, frames):
        features = self.backbone.encode(frames)
        return features, features.new_zeros(())


class L2pWithoutPrompts(WithoutPrompts, L2p):
    pass


class CodaWithoutPrompts(WithoutPrompts, CodaPrompt):
    pass


class StPromptUntrained(StPrompt):
    def _train(self, task, rows, own):
        pass


class TsnReplay(TsnIcarl):
    """It has neither distillation nor a correction of the bias."""

    def train_task(self, task, clips, old):
        self.fit(task, clips, self.action_loss)


class FrameMakerUncondensed(FrameMaker):
    """It stores each exemplar's middle frame."""

    augments_stored = True
    pictures_of = ReplayingMethod.pictures_of


class HceWithoutHypercorrelation(Hce):
    def objective(self, task, clips, old):
        return lambda batch: cross_entropy(batch.logits, batch.labels)
