"""A real S3 server on loopback."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from audits import wait_for

SECRET = "marker-secret-key"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def client_settings(port):
    """With these, no library looks anywhere else for an endpoint or for keys."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "marker-access-key",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def minio(folder, port):
    """Serves the bucket `audits`."""
    (folder / "data" / "audits").mkdir(parents=True, exist_ok=True)
    env = {"MINIO_ROOT_USER": "marker-access-key", "MINIO_ROOT_PASSWORD": SECRET}
    env |= {
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
    }
    arguments = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]

    def is_ready():
        with suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{port}/minio/health/cluster"
            return httpx.get(url, trust_env=False).is_success

    with subprocess.Popen(arguments, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready)
            yield process
        finally:
            process.kill()
