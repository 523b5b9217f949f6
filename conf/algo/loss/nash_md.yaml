# A policy gradient with Nash-MD's pull to the reference
_target_: components.losses.nash_md.NashMd
beta: 0.1
