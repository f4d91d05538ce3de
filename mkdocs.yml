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
            heading_level: 4
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            line_length: 80
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

# Each page is listed under its own title.
nav:
  - First steps:
      - index.md
      - tutorials/vehicles.md
      - tutorials/factory.md
  - Vehicles:
      - models/vehicles.md
      - reference/scenarios.md
      - models/radio.md
      - models/graphs.md
      - models/policies.md
      - guides/sites.md
      - guides/long-studies.md
  - Your own research:
      - guides/own-policy.md
      - tutorials/own-model.md
      - guides/environments.md
      - guides/learners.md
  - Factories:
      - models/factories.md
      - tutorials/rehearse.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/files.md
      - reference/reports.md
      - reference/methods.md
      - reference/papers.md
      - reference/architecture.md
      - glossary.md
  - Results:
      - results/benchmark.md
      - results/vehicles.md
      - results/factories.md
      - results/rehearsal.md
      - results/speed.md
