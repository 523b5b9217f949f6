# The sandbox's limits for running one response's code
backend: auto # auto, bubblewrap or apptainer
timeout: 5.0 # seconds, for all of its tests
memory_mb: 1024
processes: 16 # threads count too
disk_mb: 64
output_kb: 1024
workers: null # sandboxes at a time in each process that scores; null shares out the cores
unsandboxed: false # true runs the model's code with your rights, your files and your network
