"""A bucket of S3-compatible storage, or a prefix in one, as a source."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.tables import Credentials, Layout, Source
from hanse.tables.sources.storage import (
    CONNECT_SECONDS,
    disk_faults_named,
    is_loopback,
    missing,
    occupied,
    relative_path,
    require_driver,
)


class Bucket:
    holds_files = True

    def __init__(self, source: Source, credentials: Credentials) -> None:
        self._source = source
        self._credentials = credentials
        self._bucket, _, prefix = source.url.removeprefix("s3://").partition("/")
        if not source.url.startswith("s3://") or not re.fullmatch(r"[A-Za-z0-9][-\w.]{1,254}", self._bucket):
            raise invalid("an S3 source is written s3://BUCKET or s3://BUCKET/PREFIX, without credentials")
        self._prefix = relative_path(prefix, source.name) + "/" if prefix.strip("/") else ""
        if not source.endpoint and not source.region:
            raise invalid("an S3 source needs --endpoint, or --region if it is at Amazon")
        if not re.fullmatch(r"(https?://[-\w.:\[\]]+(/[-\w./]*)?)?", source.endpoint, re.ASCII):
            raise invalid("an endpoint is written https://HOST or https://HOST:PORT, without credentials")
        if not re.fullmatch(r"[-A-Za-z0-9]*", source.region):
            raise invalid("a region is written like eu-central-1")
        if source.tls:
            raise invalid("--tls is for databases; an S3 endpoint's http:// or https:// decides")
        if bool(credentials.user) != bool(credentials.password):
            raise invalid("an S3 source needs both an access key and its secret, or neither for a public bucket")

    @cached_property
    def _client(self) -> Any:
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.credentials import CredentialResolver
        from botocore.session import Session

        # Left alone, the library takes profiles and keys from the machine, and asks the cloud's metadata service.
        fixed = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull, "csm_enabled": False}
        session = Session(session_vars={name: (None, None, value, None) for name, value in fixed.items()})
        session.register_component("credential_provider", CredentialResolver([]))
        host = urlsplit(self._source.endpoint).hostname or ""
        config = Config(
            signature_version="s3v4" if self._credentials.user else UNSIGNED,
            defaults_mode="legacy",
            ignore_configured_endpoint_urls=True,
            proxies={} if is_loopback(host) else None,
            connect_timeout=CONNECT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": 3},
            # Many compatible servers reject the newer checksums. Alibaba's and Tencent's reject buckets in the path.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            s3={"addressing_style": "virtual" if host.endswith((".aliyuncs.com", ".myqcloud.com")) else "auto"},
        )
        return session.create_client(
            "s3",
            region_name=self._source.region or "us-east-1",
            endpoint_url=self._source.endpoint or None,
            verify=self._source.ca_file or True,
            aws_access_key_id=self._credentials.user or None,
            aws_secret_access_key=self._credentials.password or None,
            config=config,
        )

    @contextmanager
    def _connected(self, uri: str = "") -> Iterator[Any]:
        name = self._source.name
        require_driver("boto3", "boto3", name)
        from botocore import exceptions

        # The library's own messages hold URLs and access keys.
        try:
            with disk_faults_named(f'"{uri}" cannot be copied for source {name}'):
                try:
                    yield self._client
                except exceptions.SSLError:
                    raise invalid(f"the certificate of source {name} is not trusted; pass --ca-file") from None
                except (exceptions.BotoCoreError, ValueError):
                    fault = f"source {name} cannot be reached, or the connection broke; check its endpoint"
                    raise HanseError(Problem.UNAVAILABLE, fault) from None
        except exceptions.ClientError as error:
            code = re.sub(r"\W", "", str(error.response.get("Error", {}).get("Code")))[:40]
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            if code == "NoSuchBucket" or (status == 404 and not uri):
                raise HanseError(Problem.NOT_FOUND, f"the bucket of source {name} does not exist") from None
            if status == 404:
                raise missing(uri, name) from None
            if status in (401, 403):
                raise HanseError(Problem.FORBIDDEN, f"source {name} refused its credentials ({code})") from None
            raise HanseError(Problem.UNAVAILABLE, f"source {name} answered with an error ({code})") from None

    def _key(self, uri: str) -> str:
        return self._prefix + relative_path(uri, self._source.name)

    def locate(self, uri: str) -> str:
        return f"s3:{self._source.endpoint.rstrip('/').lower()}/{self._bucket}/{self._key(uri)}"

    def check(self) -> None:
        with self._connected() as client:
            client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)

    def exists(self, uri: str) -> bool:
        key = self._key(uri)
        try:
            with self._connected(uri) as client:
                client.head_object(Bucket=self._bucket, Key=key)
        except HanseError as error:
            if error.problem is Problem.NOT_FOUND:
                return False
            raise
        return True

    def fetch(self, uri: str, target: Path) -> Layout | None:
        key = self._key(uri)
        # One request, so that a replacement meanwhile cannot mix two versions.
        with (
            self._connected(uri) as client,
            closing(client.get_object(Bucket=self._bucket, Key=key)["Body"]) as body,
            target.open("wb") as file,
        ):
            file.writelines(body.iter_chunks(2**20))
        return None

    def store(self, uri: str, file: Path, layout: Layout, replace: bool) -> None:
        if not replace and self.exists(uri):
            raise occupied(uri, self._source.name)
        key = self._key(uri)
        with self._connected(uri) as client, file.open("rb") as content:
            from boto3.s3.transfer import TransferConfig, create_transfer_manager

            # It appears when its last part is in, and an upload that fails is aborted.
            config = TransferConfig(max_concurrency=4, preferred_transfer_client="classic")
            with create_transfer_manager(client, config) as transfers:
                transfers.upload(content, self._bucket, key).result()

    def remove(self, uri: str) -> None:
        key = self._key(uri)
        with self._connected(uri) as client:
            client.delete_object(Bucket=self._bucket, Key=key)
