# The score of a token's node in a search, against the group's mean final score
_target_: components.advantages.deep_search.NodeScores
