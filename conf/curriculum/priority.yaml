# Prioritised sampling of scored rows, in proportion to their advantage
_target_: components.curricula.priority.Priority
