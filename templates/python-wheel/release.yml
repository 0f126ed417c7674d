# Builds the wheels of a tagged release, splits them, and uploads them to PyPI.
# Copy it to .github/workflows. Set the variable ROCM_IMAGE to a manylinux image that has ROCm, and make this
# workflow a trusted publisher of each project that `kpack-build wheel` lists. The folder `vendor` must hold a wheel
# of kpack-build; see pyproject.toml.
name: Release
on:
  push:
    tags: ["v*"]

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # cibuildwheel runs auditwheel, which must come before the split into wheels.
      - run: pipx run cibuildwheel --output-dir dist
        env:
          CIBW_MANYLINUX_X86_64_IMAGE: ${{ vars.ROCM_IMAGE }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-linux
          path: dist/*.whl

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: wheels-*
          path: dist
          merge-multiple: true
      - name: Split the whole release at once
        run: |
          pipx run --spec vendor/kpack_build-*.whl kpack-build wheel dist/*.whl --output split
          mkdir devices hosts
          mv split/saxpy_device*.whl devices
          mv split/*.whl hosts
      # The host goes last, so that nobody installs it before its device wheels are there.
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: devices
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: hosts
