"""Imports ultralytics so that it contacts no host, installs nothing and executes no code from a weights file.

On import it reads these environment variables, and would otherwise resolve two host names. Import it only from here.
"""

import atexit
import importlib
import os
import shutil
import tempfile

# The user's ultralytics settings may enable remote logging, so they are not read.
_settings_directory = tempfile.mkdtemp(prefix="cataractai-yolo-")
atexit.register(shutil.rmtree, _settings_directory, ignore_errors=True)
os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    YOLO_CONFIG_DIR=_settings_directory,
    ULTRALYTICS_SAFE_LOAD="true",
)

ultralytics = importlib.import_module("ultralytics")
ultralytics.settings.update({name: False for name, value in ultralytics.settings.items() if value is True})
DetectionTrainer = importlib.import_module("ultralytics.models.yolo.detect").DetectionTrainer
YOLODataset = importlib.import_module("ultralytics.data").YOLODataset
strip_optimizer = importlib.import_module("ultralytics.utils.torch_utils").strip_optimizer
get_cfg = importlib.import_module("ultralytics.cfg").get_cfg
