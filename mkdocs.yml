site_name: hpod
site_dir: build/site
strict: true
use_directory_urls: false  # so that the built site also opens from a folder

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network

extra_css:
  - site.css

markdown_extensions:
  - codehilite: {noclasses: true, guess_lang: false}
  - toc: {permalink: true}

hooks:
  - scripts/manual/site.py

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Tutorial:
      - What hpod is: index.md
      - tutorial.md
  - How-to:
      - your-code.md
      - coming-from.md
      - init.md
      - programs.md
      - listen.md
      - optuna.md
      - scikit-learn.md
      - how-to/notebook.md
      - running.md
      - how-to/cross-validation.md
      - how-to/noisy-rewards.md
      - how-to/warm-up.md
      - how-to/shared-gpu.md
      - warm-start.md
      - explaining.md
      - next-steps.md
      - ssh.md
      - slurm.md
      - machines.md
      - workers.md
      - environments.md
      - extending.md
      - troubleshooting.md
  - Reference:
      - reference/commands.md
      - reference/keys.md
      - reference/python.md
      - experiment-file.md
      - trials.md
      - search.md
      - results.md
      - dashboard.md
      - gpus.md
      - callbacks.md
      - torch.md
      - limits.md
      - stability.md
  - Design:
      - design.md
      - benchmarks.md
      - contributing.md
