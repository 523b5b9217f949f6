# @package _global_
# The tasks of env=verifiers, which chooses this itself
data:
  _target_: components.data.verifiers.VerifiersTasks
  taskset: ${oc.select:env.taskset,null}
  python: ${oc.select:env.python,null}
  options: ${oc.select:env.options,{}}
  problems: 100000 # at most, since a taskset may be endless
  validation_size: null # how many to hold out; null is a tenth, up to 500
  test_size: null
