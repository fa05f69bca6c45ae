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
  - index.md
  - installing.md
  - tutorial.md
  - Fit: [data.md, models.md, fitting.md, pk.md, diaries.md, events.md, joint.md, uncertainty.md, saving.md]
  - Check: [checks.md, report.md, effect.md]
  - Analyse: [mmrm.md, missing.md]
  - Power: [simulation.md, power.md, designs.md, rates.md]
  - Decide: [decision.md, design_value.md]
  - Papers: [bph.md, pain.md, hpv.md]
  - Reference: [nonmem.md, methods.md, validation.md, performance.md, limits.md, api.md]
