# 1 when the answer is the reference's text
_target_: components.rewards.exact.ExactReward
read: final # final: the marked answer, or else the whole response; whole: always the whole response
ignore_case: true
