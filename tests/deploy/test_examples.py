import json
import subprocess
import sys
import threading

from tests.harness import ROOT, kubetide
from tests.web.serving import running


def test_the_examples_produce_consume_and_handle_an_alert(service, tmp_path):
    def command(name):
        return sys.executable, ROOT / "examples" / name, service.address, service.prefix

    def first_line(name, wanted):
        with running(*command(name), stdout=subprocess.PIPE, text=True) as process:
            (patience := threading.Timer(90, process.kill)).start()
            try:
                return next(line for line in process.stdout if wanted in line)
            finally:
                patience.cancel()

    service.worker().ready()
    subprocess.run(command("producer.py"), check=True)
    subject, container, target = first_line("consumer.py", "cpu_millicores").split(maxsplit=2)
    assert (subject, container) == ("resources/default/shop/Deployment/cart", "app")
    assert 250 <= json.loads(target)["cpu_millicores"] < 500

    assert kubetide("patches", *service.options, "--out", tmp_path / "out").returncode == 0
    assert (tmp_path / "out/default/shop/deployment-cart.yaml").exists()

    service.produce([b"not JSON"], "metrics")
    assert first_line("alert_handler.py", "rejected_input").startswith("firing warning")
