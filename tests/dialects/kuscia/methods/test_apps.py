import asyncio
import json
from datetime import UTC, datetime

from msgspec.structs import replace

from hanse.dialects.kuscia.messages.apps import AppImageInfo, CreateAppImageRequest
from hanse.dialects.kuscia.methods.apps import update
from hanse.dialects.manifests import translate
from hanse.model.calls import Applied, Caller, Define, Defined


class OneApp:
    """Keeps the app that is defined last."""

    caller = Caller("alice")

    def __init__(self, app):
        self.app = app

    async def call(self, call):
        if isinstance(call, Define):
            self.app = call.definition
            return Applied("AppImage", self.app.name, "configured")
        return (Defined(replace(self.app, owner="alice"), datetime.now(UTC)),)


def test_a_new_image_leaves_an_app_its_pod_template():
    container = {"command": ["run"], "securityContext": {"runAsNonRoot": True}}
    spec = {"image": {"name": "tools", "tag": "1"}, "deployTemplates": [{"spec": {"containers": [container]}}]}
    manifest = {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": "AppImage", "metadata": {"name": "x"}, "spec": spec}
    (applied,) = translate(json.dumps(manifest).encode(), "alice", for_pods=True)
    service = OneApp(applied.call.definition)
    asyncio.run(update(service, CreateAppImageRequest(name="x", image=AppImageInfo("tools", "2")), []))
    program = service.app.roles[0].program
    assert (program.image, program.needs_pod) == ("tools:2", True)
    assert "runAsNonRoot" in program.pod
