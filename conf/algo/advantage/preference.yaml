# The chance of being preferred to an opponent, less a half
_target_: components.advantages.preference.Preference
