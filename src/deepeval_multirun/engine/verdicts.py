from deepeval_multirun.engine.tally import with_counts as with_counts
from deepeval_multirun.engine.tally import with_verdict as with_verdict
