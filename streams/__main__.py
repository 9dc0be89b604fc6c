from streams.cli.main import app

app(prog_name="kubetide")
