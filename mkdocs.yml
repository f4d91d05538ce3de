site_name: Offramp
site_description: Where should each task run? Task offloading for vehicles and factories.
strict: true
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false  # it would come from the network, so Pygments colours the code as the site is built
  navigation_depth: 3
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true, pygments_style: friendly}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            line_length: 80
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

nav:
  - Getting started:
      - Install and first answers: index.md
      - Glossary: glossary.md
  - Tutorials:
      - Your traffic: tutorials/traffic.md
      - Your algorithm: tutorials/algorithm.md
      - A published system: tutorials/published-system.md
      - Your factory: tutorials/factory.md
      - Extending Offramp: tutorials/extending.md
  - The models:
      - Vehicles: models/vehicles.md
      - Policies: models/policies.md
      - Planning sites: models/planning.md
      - Factories: models/factories.md
      - Departures from the papers: models/departures.md
  - Reference:
      - Commands: reference/commands.md
      - Scenarios: reference/scenarios.md
      - Input files: reference/files.md
      - Reports: reference/reports.md
      - Environments: reference/environments.md
      - Learners: reference/learners.md
      - Many runs: reference/many-runs.md
      - Python API: reference/python.md
      - Architecture: reference/architecture.md
  - Results:
      - The benchmark: results/benchmark.md
      - SQ-DDTO and beyond: results/vehicles.md
      - Assignment and APSO-SAC: results/factories.md
      - Speed: results/speed.md
