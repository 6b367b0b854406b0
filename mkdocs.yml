site_name: designfold
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight:
      use_pygments: true
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorials:
      - Sizing a truss: tutorials/sizing.md
      - Optimizing a solver: tutorials/optimizing.md
      - Finding where a design works: tutorials/regions.md
      - From a simulator to a Pyomo model: tutorials/pyomo.md
  - Guides:
      - Structures in Python: guides/structures.md
      - Catalog search with gradients: guides/catalog-search.md
      - Several objectives: guides/fronts.md
      - Maps of catalogs: guides/maps.md
      - Optimizing a Python function: guides/optimizing.md
      - External programs and experiments: guides/studies.md
      - Rules on the inputs: guides/rules.md
      - Clusters: guides/clusters.md
      - Generative topographic maps: guides/gtm.md
      - Finding a region: guides/regions.md
      - Regions of given forms: guides/parametric-regions.md
      - Using a region: guides/region-exports.md
      - Sampling for a region: guides/sampling.md
  - Reference:
      - The command: reference/command.md
      - Python API: reference/api.md
      - Files: reference/files.md
      - Tables and units: reference/tables.md
      - Models: reference/models.md
      - Frames: reference/frames.md
      - Restraint and stability: reference/stability.md
      - Design codes: reference/codes.md
      - Steel catalogs: reference/catalogs.md
      - Search methods: reference/methods.md
      - The journal: reference/journal.md
      - Architecture and algorithms: reference/architecture.md
