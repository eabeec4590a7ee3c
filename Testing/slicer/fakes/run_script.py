"""`Slicer --no-main-window --python-script SCRIPT ARGUMENT...`"""

import runpy
import sys

from slicer_application import Application

application = Application(main_window=False)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
sys.exit(application.exit_status)
