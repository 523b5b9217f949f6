"""One module per command, each with `main(arguments) -> exit code`. A module loads only when its command is typed."""

COMMANDS = {
    "resume": ("DIR [overrides]", "continue from the last checkpoint"),
    "status": ("[DIR]", "the state and progress of runs"),
    "cancel": ("DIR", "save and stop"),
    "plan": ("[overrides]", "what a run needs on a GPU such as --gpu h100, and whether it fits"),
    "eval": ("[overrides]", "evaluate a model without training"),
    "profile": ("[overrides]", "write a data set out with each task's pass rate for a model"),
    "fetch": ("[overrides]", "download models and data ahead, for nodes without internet"),
    "export": ("CHECKPOINT DIR", "write a checkpoint as a Hugging Face model"),
    "score": ("FILE [overrides]", "apply a reward to rows with `response` and `answer`"),
    "compare": ("DIR...", "statistics, a verdict and a report"),
    "figure": ("DIR...", "a metric's curves at the width of a paper's column, and their data"),
    "ui": ("", "the MLflow UI on this project's runs, and a page to read their rollouts"),
    "list": ("[GROUP]", "every choice, one line each"),
    "doctor": ("[PART]", "check torch, GPUs, vLLM, SLURM, the sandbox and MLflow"),
    "selftest": ("[CHECK]", "check every fast path on this machine against the plain computation"),
    "completion": ("", 'for bash and zsh: eval "$(baton completion)"'),
}
