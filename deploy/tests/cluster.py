"""A real Kubernetes control plane with no nodes, and a stand-in for the kubelet."""

import base64
import json
import secrets
import ssl
import tempfile
import urllib.request
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from processes import Image, Process, attempt, run


class Cluster:
    def __init__(self, kubeconfig):
        self._access = ["--kubeconfig", kubeconfig]

    def kubectl(self, *arguments, runner=run):
        return runner("kubectl", *self._access, "--cache-dir=", *arguments)

    def helm(self, *arguments):
        return run("helm", *self._access, *arguments)

    def objects(self, namespace, kind):
        found = json.loads(self.kubectl("-n", namespace, "get", kind, "-o", "json"))["items"]
        return {item["metadata"]["name"]: item for item in found}


@contextmanager
def control_plane(folder):
    token, key, kubeconfig = secrets.token_hex(), folder / "accounts.key", folder / "kubeconfig"
    run("openssl", "genrsa", "-out", key, "2048")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": "apiserver.crt"}
    access = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **access}))
    cluster = Cluster(kubeconfig)
    api = [
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--authorization-mode=RBAC",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--cert-dir={folder}",
    ]
    controllers = "--controllers=deployment,replicaset,serviceaccount --leader-elect=false"
    with (
        Process("etcd", "--data-dir", folder / "etcd"),
        Process("kube-apiserver", *api) as apiserver,
    ):

        def is_ready():
            return cluster.kubectl("get", "--raw=/readyz", runner=attempt).returncode == 0

        apiserver.wait_for("the API server", is_ready)
        options = ["--secure-port=0", f"--kubeconfig={kubeconfig}", *controllers.split()]
        with Process("kube-controller-manager", *options):
            yield cluster


def selects(labels, pod):
    return labels.items() <= pod["metadata"]["labels"].items()


class Pod:
    """A pod as the API server holds it, with its variables and volumes made real."""

    def __init__(self, cluster, pod, image, folder):
        self._cluster, self._namespace = cluster, pod["metadata"]["namespace"]
        self._image, spec = image, pod["spec"]
        [self.container] = spec["containers"]
        self._user = spec["securityContext"]["runAsUser"]
        self._environment = {it["name"]: self._value(it) for it in self.container["env"]}
        volumes = {it["name"]: self._volume(it, folder) for it in spec["volumes"]}
        self._mounts = [
            (volumes[it["name"]], it["mountPath"], it.get("readOnly", False))
            for it in self.container["volumeMounts"]
        ]

    def command(self, *arguments, **more):
        """The container's own command, or another as `kubectl exec` would run it."""
        environment = {**self._environment, **more}
        arguments = arguments or self.container["args"]
        return self._image.command(arguments, environment, self._mounts, self._user)

    def passes(self, probe):
        get = self.container[probe]["httpGet"]
        ports = {it["name"]: it["containerPort"] for it in self.container["ports"]}
        url = f"{get['scheme'].lower()}://127.0.0.1:{ports[get['port']]}{get['path']}"
        # The kubelet neither checks a certificate nor shows one.
        careless = ssl.create_default_context()
        careless.check_hostname, careless.verify_mode = False, ssl.CERT_NONE
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=careless)
        try:
            with urllib.request.build_opener(*handlers).open(url, timeout=30):
                return True
        except (OSError, HTTPException):
            return False

    def _secret(self, name):
        data = self._cluster.objects(self._namespace, "secrets")[name]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _value(self, variable):
        if "valueFrom" not in variable:
            return variable["value"]
        source = variable["valueFrom"]["secretKeyRef"]
        return self._secret(source["name"])[source["key"]]

    def _volume(self, volume, folder):
        path, files = Path(tempfile.mkdtemp(dir=folder)), {}
        if "secret" in volume:
            files = self._secret(volume["secret"]["secretName"])
        elif "configMap" in volume:
            maps = self._cluster.objects(self._namespace, "configmaps")
            files = maps[volume["configMap"]["name"]]["data"]
        for name, text in files.items():
            (path / name).write_text(text)
        return path


def one_pod_each(cluster, namespace, folder, hosts):
    """A pod of each component, where a Service has a name only if it reaches a pod's port."""
    pods = cluster.objects(namespace, "pods").values()
    for name, service in cluster.objects(namespace, "services").items():
        [port] = service["spec"]["ports"]
        behind = [pod for pod in pods if selects(service["spec"]["selector"], pod)]
        served = {pod["spec"]["containers"][0]["ports"][0]["containerPort"] for pod in behind}
        assert served == {port["port"]} == {port["targetPort"]}, name
        hosts = [*hosts, name]
    image = Image(folder, hosts)
    chosen = {pod["spec"]["containers"][0]["name"]: pod for pod in pods}
    return {name: Pod(cluster, pod, image, folder) for name, pod in chosen.items()}
