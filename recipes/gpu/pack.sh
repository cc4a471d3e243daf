#!/usr/bin/env bash
# pack.sh CURATED_DIRECTORY KIT_FILE INITIAL_MODELS OUTPUT_DIRECTORY: write code.tgz and encoders.tgz, all that an
# offline GPU machine needs for run.sh. INITIAL_MODELS holds the models `objects` and `city` whose VAEs are continued.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd) stage=$(mktemp -d) python=${PYTHON:-python3}
trap 'rm -rf "$stage"' EXIT
export PYTHONPATH=$root/recipes/objects ASSET_DIRECTORY=$stage/assets RUN_DIRECTORY=$stage/run
mkdir -p "$4" "$ASSET_DIRECTORY"
tar c -C "$root" --exclude=pretrained --exclude=__pycache__ src recipes | tar x -C "$stage"
cp "$2" "$ASSET_DIRECTORY/kit.npz"
"$python" "$root/recipes/gpu/assets.py" pack "$1" "$3"
"$python" -m pip download -q --no-deps --only-binary=:all: --python-version "${TARGET_PYTHON:-3.12}" -d "$stage/wheels" \
  --platform manylinux_2_28_x86_64 --platform manylinux_2_27_x86_64 --platform manylinux2014_x86_64 \
  pydantic==2.14.4 pydantic_core==2.50.5 annotated-types typing-inspection typing_extensions \
  manifold3d==4.0.0 trimesh mapbox_earcut beautifulsoup4 soupsieve
tar c -C "$stage" assets/text assets/image --remove-files | gzip -1 >"$4/encoders.tgz"
tar czf "$4/code.tgz" -C "$stage" .
