from contextlib import closing

import pytest

from tests.apps.parties import installed_engines
from tests.apps.sql.session import Session


@pytest.fixture(scope="module")
def ideal(tmp_path_factory):
    with closing(Session(tmp_path_factory.mktemp("ideal"))) as session:
        yield session


@pytest.fixture(scope="module")
def cheetah(tmp_path_factory):
    with closing(Session(tmp_path_factory.mktemp("cheetah"), installed_engines())) as session:
        yield session


@pytest.fixture(params=["ideal", pytest.param("cheetah", marks=pytest.mark.spu)])
def session(request):
    return request.getfixturevalue(request.param)
