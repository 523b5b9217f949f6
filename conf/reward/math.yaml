# 1 when the final answer equals the reference, as mathematics
_target_: components.rewards.math.MathReward
accept: any # any final answer; marked: only boxed, ####, "The answer is" and the like; boxed
allow_unevaluated: false # true lets 17 + 25 stand for 42
lists: ask # an answer that is a list: any of its members is right, all are wanted, or it is literal; ask refuses it
timeout: 5.0 # seconds for one symbolic comparison; an answer that needs longer is wrong
workers: null # processes that compare formulas, started when needed; null is one for each core, up to 16
memory_mb: 2048 # for each worker
