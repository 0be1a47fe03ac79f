# For conda, mamba or micromamba, from the repository's root. requirements.lock pins the rest.
name: laprl
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - git
  - make
  - pip:
      - --constraint requirements.lock
      - --editable .[dev]
