# 1 when the response has the right shape, whatever it says
_target_: components.rewards.format.FormatReward
preset: boxed # boxed, hashes, think or think_answer
pattern: null # a regular expression to search for, in place of the preset
