from witness.system.process import Launcher


async def test_a_program_may_exit_before_it_reads_its_input(tmp_path):
    launcher = Launcher(tmp_path, 60)
    for size in (0, 10, 1 << 20) * 50:
        assert (await launcher.run(["true"], bytes(size))).code == 0


async def test_a_program_gets_all_of_its_input(tmp_path, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # as in conda-forge's build of Python
    done = await Launcher(tmp_path, 60).run(["wc", "-c"], bytes(1 << 20))
    assert int(done.output) == 1 << 20
