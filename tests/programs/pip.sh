# shellcheck shell=bash
# Packages: python3-pip python3-setuptools python3-wheel
mkdir project
echo 'def main(): print("hello from a wheel")' >project/greeting.py
cat >project/setup.py <<'END'
import setuptools
setuptools.setup(name="greeting", version="1.0", py_modules=["greeting"],
                 entry_points={"console_scripts": ["greet=greeting:main"]})
END
pip wheel --quiet --no-index --no-build-isolation ./project
pip install --quiet --no-index --user ./*.whl
greet
