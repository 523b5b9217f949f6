# The keys of a frozen reward model
path: ??? # a hub id or a folder
device: null # null is the controller's
max_tokens: 4096 # per batch
trust_remote_code: false
