# conda env create -f environment.yml && conda activate capkit
# python -m pip install --no-deps --no-build-isolation . && capkit lab
name: capkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - accelerate>=1.0
  - anywidget>=0.9.13
  - beautifulsoup4>=4.12
  - filelock>=3.12
  - hatchling>=1.27
  - huggingface_hub>=0.25
  - imagecodecs>=2024.6.1
  - ipywidgets>=7.7
  - jupyterlab>=4.2
  - lazy_loader>=0.4
  - loky>=3.4
  - matplotlib-base>=3.9
  - numpy>=2.0
  - packaging>=24
  - pandas>=2.2.2
  - papermill>=2.6
  - pillow>=10.3
  - pip
  - platformdirs>=4.0
  - pooch>=1.8
  - pytorch>=2.6
  - requests>=2.31
  - safetensors>=0.4.3
  - scikit-learn>=1.6
  - scipy>=1.13
  - seaborn-base>=0.13.2
  - tifffile>=2024.6.18
  - timm>=1.0.12
  - torchvision>=0.21
  - tqdm>=4.66
  - typer>=0.16
  - pip:
      - python-calamine>=0.12
