import shutil
import ssl
import subprocess

import httpx
import pytest

from benchmarks.station_rig import StationProcess

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl on PATH")
SELF_SIGNED = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=postharvest -addext subjectAltName=IP:127.0.0.1 "
    "-keyout key.pem -out certificate.pem"
)
STATION = "certificate = 'certificate.pem'\nprivate_key = '{key}'\n[[barn]]\nid = 'a'"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("https")
    subprocess.run(SELF_SIGNED.split(), cwd=made, check=True, capture_output=True)
    return made


def test_a_link_signs_in_over_https_with_a_cookie_that_plain_http_never_gets(folder):
    trusted = ssl.create_default_context(cafile=folder / "certificate.pem")
    with StationProcess(folder, STATION.format(key="key.pem")) as station:
        address = station.address.replace("http:", "https:")
        station.http.close()
        station.http = phone = httpx.Client(base_url=address, verify=trusted, trust_env=False)
        station.start()
        assert "Secure" in phone.get("/sign-in", params={"key": station.key}).headers["set-cookie"]
        assert phone.post("/api/barns/a/cure", headers={"Origin": address}).json()["cure"]["stage"] == 1


def test_a_wrong_key_is_refused(folder, cli):
    (folder / "wrong.toml").write_text(STATION.format(key="certificate.pem"), encoding="utf-8")
    status, _, said = cli("serve", folder / "wrong.toml", "--port", "0")
    assert (status, "must be a matching PEM pair" in said) == (2, True)
