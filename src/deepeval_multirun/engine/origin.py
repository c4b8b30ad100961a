from deepeval_multirun.engine.run import new_run_id as new_run_id
from deepeval_multirun.engine.run import origin as origin
