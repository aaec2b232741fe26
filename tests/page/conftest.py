from tests.c2sp.conftest import log, serve  # noqa: F401
from tests.store.conftest import database  # noqa: F401
from tests.support.chromium import tab  # noqa: F401
