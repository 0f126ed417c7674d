# Builds the wheels of a tagged release, splits them, and uploads them to PyPI.
# Copy it to .github/workflows. Set the variable ROCM_IMAGE to a manylinux image that has ROCm. The folder `vendor` must
# hold a wheel of kpack-build; see pyproject.toml.
#
# PyPI lets a workflow create only one project as a pending publisher, and a release has several. So for the first
# release, and for one with a new family, set the secret PYPI_TOKEN to an API token of your whole account. Then make this
# workflow a trusted publisher of each project that `kpack-build wheel` lists, and delete the secret.
name: Release
on:
  push:
    tags: ["v*"]

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      # cibuildwheel runs auditwheel, which must come before the split into wheels.
      - run: pipx run cibuildwheel --output-dir dist
        env:
          CIBW_MANYLINUX_X86_64_IMAGE: ${{ vars.ROCM_IMAGE }}
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-linux
          path: dist/*.whl

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: wheels-*
          path: dist
          merge-multiple: true
      - name: Split the whole release at once
        run: |
          pipx install vendor/kpack_build-*.whl
          kpack-build wheel dist/*.whl --output split
          kpack-build verify split/*.whl
          mkdir devices hosts
          mv split/saxpy_device*.whl devices
          mv split/*.whl hosts
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: devices
          password: ${{ secrets.PYPI_TOKEN }}
          skip-existing: true
      # If the host came first, an installer that misses a device wheel would install no GPU code.
      - name: Wait until the index serves every device wheel
        timeout-minutes: 30
        env:
          INDEX: https://pypi.org/simple
        run: |
          for wheel in devices/*.whl; do
            file=${wheel##*/}
            project=${file%%-*}
            hash=$(sha256sum "$wheel" | cut -c1-64)
            until curl -fsSL "$INDEX/${project//_/-}/" | grep -F "$hash" >/dev/null; do
              echo "Waiting for $file"
              sleep 20
            done
          done
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: hosts
          password: ${{ secrets.PYPI_TOKEN }}
