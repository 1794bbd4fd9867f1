# Imports every module of the standard library that can be, and then works for some rounds. Usage: imports.py ROUNDS
import importlib
import sys
import warnings

warnings.simplefilter('ignore')
for name in sorted(sys.stdlib_module_names - {'antigravity', 'this', 'idlelib'}):
    try:
        importlib.import_module(name)
    except ImportError:
        pass
sum(i * i for i in range(int(sys.argv[1])))
print(len(sys.modules), 'modules done')
