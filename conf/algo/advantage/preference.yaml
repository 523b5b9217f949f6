# The win probability against an opponent, minus 0.5
_target_: components.advantages.preference.Preference
