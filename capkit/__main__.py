from capkit.cli import app

app(prog_name="capkit")
