site_name: Baton
site_dir: build/site
use_directory_urls: false # so that it opens from a folder, without a server
strict: true
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: source/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # nothing is fetched
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - index.md
  - Tutorials:
      - tutorial-first-run.md
      - tutorial-own-data.md
      - tutorial-gsm8k.md
      - tutorial-agent.md
      - tutorial-new-method.md
      - moving.md
  - Training:
      - training.md
      - python.md
      - configuration.md
      - data.md
      - models.md
      - vision.md
      - offline.md
      - recipes.md
      - callbacks.md
  - Rewards:
      - rewards.md
      - sandbox.md
      - judges.md
      - shaping.md
  - Methods:
      - algorithms.md
      - curricula.md
      - rollouts.md
      - environments.md
      - tools.md
      - agents.md
      - roles.md
  - Hardware:
      - scaling.md
      - memory.md
      - engines.md
      - cluster.md
      - faults.md
  - Experiments:
      - evaluation.md
      - sweeps.md
      - compare.md
      - statistics.md
      - mlflow.md
  - Your own methods:
      - extending.md
      - own-loss.md
      - own-roles.md
  - Reference:
      - settings.md
      - catalogue.md
      - api.md
      - run-folder.md
      - glossary.md
      - performance.md
      - results.md
      - changelog.md
  - Development:
      - architecture.md
      - contributing.md
