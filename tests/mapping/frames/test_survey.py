import pytest

from wheresplat.errors import InputError
from wheresplat_mapping.frames.survey import Pick, read_picks, read_positions


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return tmp_path / "list.csv"

    return file


@pytest.mark.parametrize(
    "text",
    [
        "Hall 2 (1).JPG 1 2 3.5\n",
        '\ufeffPhoto;X;Y;Z\r\n;;;\r\n"Hall 2 (1).JPG";1;2;3.5\r\n',
        "# a survey\nname,Northing,Easting,Elevation\n\nHall 2 (1).JPG,2,1,3.5,\n",
        "Hall 2 (1).JPG 1 0 0 0 -1 -2 -3.5\n",
        "name,x,y,z\nHall 2 (1).JPG,1,0,0,0,-1,-2,-3.5\n",
        "name,x,y,z\nHall 2 (1).JPG, 1 2 3.5\n",
        "name\t\tx\ty\tz\nHall 2 (1).JPG\t1\t2\t\t3.5\n",
    ],
)
def test_positions_read_the_same_however_they_were_saved(file, text):
    known = read_positions(file(text))
    assert {n: v.tolist() for n, v in known.values.items()} == {"Hall 2 (1).JPG": [1, 2, 3.5]}
    assert not known.geodetic


def test_a_heading_makes_positions_geodetic_in_either_order(file):
    known = read_positions(file("name,lon,lat,alt\n7,151.2,-33.9,12\n"))
    assert known.geodetic and known.values["7"].tolist() == [-33.9, 151.2, 12]


def test_picks_name_a_point_then_a_photo(file):
    picks = read_picks(file('point,photo,x,y\n"door top",a\\Hall 2.jpg,10.5,20\n7 b.jpg 1 2\n'))
    assert picks == [Pick("door top", "a/Hall 2.jpg", (10.5, 20)), Pick("7", "b.jpg", (1, 2))]


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_positions, "a;1,5;2,5;3,5", "points in decimals"),
        (read_positions, "a 1 2 nan", "plausible"),
        (read_positions, "a 1 2 3\na 1 2 4", "other values on line 1"),
        (read_positions, "name a b c\na 1 2 3", "line 1"),
        (read_positions, "name lat lon h\na 151 -33 0", "no latitude"),
        (read_picks, "point,photo,x,y\n,b.jpg,1,2", "line 2"),
        (read_picks, "photo,point,x,y\nb.jpg,,1,2", "missing"),
        (read_picks, "a.jpg 1 2", "point photo x y"),
    ],
)
def test_a_doubtful_row_is_refused(file, read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(file(text))


def test_a_spreadsheets_heading_names_the_columns(file):
    text = "y;Image;note;x;Point\r\n20;Hall 2.jpg;a, b;10.5;door top\r\n;;;;\r\n"
    assert read_picks(file(text)) == [Pick("door top", "Hall 2.jpg", (10.5, 20))]
    text = "Point,Northing (m),Easting (m),Orthometric,Description\n7,2,1,3,nail 4\n8,5,4,6,\n"
    found = read_positions(file(text))
    assert {name: v.tolist() for name, v in found.values.items()} == {
        "7": [1, 2, 3],
        "8": [4, 5, 6],
    }
    assert found.above_sea
    with pytest.raises(InputError, match="line 2"):
        read_positions(file("name,x,y,z\na,1,5,2,3\n"))
