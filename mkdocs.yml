site_name: cgnb
site_dir: build/site
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [.ci/home_page.py]

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - install.md
      - which-model.md
      - migration.md
  - Use:
      - tables.md
      - text.md
      - report.md
      - serving.md
      - decisions.md
      - explaining.md
      - model-files.md
      - online.md
      - clusters.md
      - gpu.md
      - export.md
      - limits.md
  - reference.md
  - Understand:
      - method.md
      - benchmarks.md
      - architecture.md
      - glossary.md
  - contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # it would import the loops of instruction sets that this CPU lacks
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "!_$"] # a class's docstring lists its fitted attributes
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
