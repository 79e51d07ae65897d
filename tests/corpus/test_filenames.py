from k2mdd.corpus.filenames import safe_filename


def test_ordinary_ids_are_kept():
    assert [safe_filename(id) for id in ("SSB01-2_a.b", "你好")] == ["SSB01-2_a.b", "你好"]


def test_awkward_ids_get_distinct_names_inside_the_folder(tmp_path):
    ids = ["", ".", "..", "../a", "a/b", "a_b", "a%2Fb", "a\\b", "a\0", "-rf", "a@2", "%", "\udcff"]
    ids += ["师" * 300 + "1", "师" * 300 + "2"]
    for id in ids:
        (tmp_path / f"{safe_filename(id)}.TextGrid").touch()
    assert len(list(tmp_path.iterdir())) == len(ids)
    assert not any(path.name[0] in ".-" or "@" in path.name for path in tmp_path.iterdir())
