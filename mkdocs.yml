site_name: trialwright
site_description: "Model-based clinical trials: fit, check, power, decide."
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - tables
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            heading_level: 3
            members_order: source
nav:
  - Start: [index.md, installing.md, tutorial.md, data.md]
  - Model a drug: [nonmem.md, pk.md, models.md, fitting.md, checks.md, uncertainty.md, events.md, diaries.md, joint.md, saving.md]
  - Analyse a trial: [mmrm.md, missing.md, effect.md, report.md, rates.md]
  - Design a trial: [designs.md, power.md, simulation.md]
  - Appraise a treatment: [decision.md, design_value.md]
  - Papers: [bph.md, pain.md, hpv.md]
  - Reference: [methods.md, validation.md, performance.md, limits.md, format.md, api.md]
