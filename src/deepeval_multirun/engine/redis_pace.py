from deepeval_multirun.engine.redis_client import RedisPace as RedisPace
