"""Small files written to each format's description."""

import struct

import pytest

MODEM_TIME_S = 1_717_164_218  # 2024-05-31 14:03:38 UTC


def scat_beam(ssb, filtered, raw="0.00/0.00"):
    return (
        f"    └── Beam 0: SSB[{ssb}] Beam ID: 21/149, RSRP: {raw}, "
        f"Filtered RSRP/RSRQ (Nr2Nr): {filtered}/-11.00, Filtered RSRP/RSRQ (L2Nr): 0.00/0.00"
    )


SCAT_LINES = [
    "NR ML1 Meas Packet: Layers: 1, ssb_periocity: 20",
    "Layer 0: NR-ARFCN: 2078331, SCell PCI:   16/SSB: 5, RSRP: 0.00/0.00, RX beam: NA/NA, Num Cells: 1 (S: 0)",
    "└── Cell 0: PCI:   16, PBCH SFN: 126, RSRP: -80.00, RSRQ: -11.00, Num Beams: 3",
    *(scat_beam(2, "0.00"), scat_beam(37, "-80.00"), scat_beam(38, "-91.50")),
    "└── Cell 1: PCI: 65535, PBCH SFN: 0, RSRP: 0.00, RSRQ: 0.00, Num Beams: 0",
    "└── Cell 2: PCI:    0, PBCH SFN: 126, RSRP: -99.00, RSRQ: -11.00, Num Beams: 1",
    scat_beam(0, "0.00", raw="-99.00/0.00"),
    "LTE SCell: EARFCN: 1850, PCI:  77, Measured RSRP: -101.25, Measured RSSI: -66.62, Measured RSRQ: -14.06",
    "LTE NCell: EARFCN: 1850, number of cells: 1",
    "└── Neighbor cell 0: PCI: 131, RSRP: -104.50, RSSI: -75.75, RSRQ: -17.31",
]


def scat_pcap():
    content = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for second in (MODEM_TIME_S, MODEM_TIME_S + 1):
        for line in SCAT_LINES:
            gsmtap = bytes([2, 4, 0x10]).ljust(16, b"\0") + struct.pack(">II76x", second, 250_000) + line.encode()
            udp = struct.pack(">HHHH", 13337, 4729, 8 + len(gsmtap), 0) + gsmtap
            ip = struct.pack(">BBHHHBBHII", 0x45, 0, 20 + len(udp), 0, 0, 64, 17, 0, 0x7F000001, 0x7F000001) + udp
            packet = bytes(12) + b"\x08\x00" + ip
            content += struct.pack("<IIII", 1, 0, len(packet), len(packet)) + packet
    return content


def pairs(fields):
    def pair(key, value):
        if isinstance(value, dict):
            return f'<pair key="{key}" type="dict"><dict>{pairs(value)}</dict></pair>'
        if isinstance(value, list):
            items = "".join(f'<item type="dict"><dict>{pairs(item)}</dict></item>' for item in value)
            return f'<pair key="{key}" type="list"><list>{items}</list></pair>'
        return f'<pair key="{key}">{value}</pair>'

    return "".join(pair(key, value) for key, value in fields.items())


def mobileinsight_xml():
    """The same measurements as the capture: the first in version 2.6, the second in 2.7."""
    text = ""
    versions = [("NR2NR Filtered Tx Beam RSRP L3", -0.0003), ("Nr2NrFilteredBeamRsrpL3", "NA")]
    for second, (power, missing) in enumerate(versions, 38):
        beams = {16: [(2, missing), (37, -80), (38, -91.5)], 0: [(0, -99)]}
        cells = [
            {"PCI": pci} | {f"Beams[{n}]": {"SSB Index": ssb, power: dbm} for n, (ssb, dbm) in enumerate(heard)}
            for pci, heard in beams.items()
        ]
        carrier = {"Raster ARFCN": 2078331, "Serving Cell PCI": 16, "Serving SSB": 255}
        carrier["Cells"] = cells if missing == "NA" else {f"Cells[{n}]": cell for n, cell in enumerate(cells)}
        head = {"timestamp": f"2024-05-31 14:03:{second}.250000"}
        for packet in (
            {"type_id": "5G_NR_ML1_Searcher_Measurement_Database_Update_Ext", "Component_Carrier List": [carrier]},
            {"type_id": "5G_NR_ML1_Serving_Cell_Beam_Management", "PCI": 16, "Serving Beam SSB Index": 5},
            {"type_id": "LTE_PHY_Connected_Mode_Intra_Freq_Meas", "E-ARFCN": 1850, "Serving Physical Cell ID": 77}
            | {"RSRP(dBm)": -101.25, "Neighbor Cells": [{"Physical Cell ID": 131, "RSRP(dBm)": -104.5}]}
            | {"Detected Cells": [{"Physical Cell ID": 9, "SSS Corr Value": 1}]},
        ):
            text += f"<dm_log_packet>{pairs(head | packet)}</dm_log_packet>\n"
    return text


def sentence(body):
    checksum = 0
    for byte in body.encode():
        checksum ^= byte
    return f"${body}*{checksum:02X}\r\n"


NMEA = [
    "GNGGA,235959.50,3351.000,S,15112.000,E,1,12,0.9,62.6,M,42.1,M,,",
    "GNGST,235959.50,46,,,,4.0,2.0,5.3",
    "GNRMC,000000.50,A,3351.060,S,15112.000,E,0.0,,010624,,,A",
    "GNGGA,000001.50,,,,,0,00,99.9,,,,,,",
    "GNGGA,000002.50,3351.120,S,15112.000,E,1,04,6.0,62.6,M,42.1,M,,",
]
SAMPLES = {
    "log.pcap": scat_pcap(),
    "log.xml": mobileinsight_xml(),
    "log.csv": 'device,time,pci,ssb,arfcn,rsrp,lat,lon\n"a",2024-05-31 14:03:20Z,1,2,2078331,-80,42.3,-71.1\n' * 2,
    "cells.csv": "PCI;LAT;LON;DIR;ARFCN;site\n0;42,35;-71,08;360;2078331;A\n7;42,36;-71,09;-10;;B\n",
    "survey.csv": "dist,Angle,Serving_SSB_Idx,weight\ng1,-60,23,1.0\ng2,10,0,0.5\n",
    "fixes.csv": "time,lat,lon,cov_xx_m2,cov_xy_m2,cov_yy_m2\n1717164200,42.3,-71.1,4,1,9\n1717164201,,,,,\n",
    "fixes.nmea": "".join(map(sentence, NMEA)),
    "fixes.txt": "# Fix,Provider,Latitude,Longitude,Accuracy,(UTC)TimeInMs\nFix,gps,42.3,-71.1,4,1717164200000\n",
    "fixes.gpx": '<?xml version="1.0"?><gpx version="1.0" xmlns="http://www.topografix.com/GPX/1/0">'
    '<time>2030-01-01T00:00:00Z</time><wpt lat="1" lon="2"/><trk><trkseg>'
    '<trkpt lat="42.3" lon="-71.1"><time>2024-05-31T14:03:20</time></trkpt></trkseg></trk></gpx>',
    "fixes.pos": "%  GPST  latitude(deg) longitude(deg) height(m) Q ns sdn(m) sde(m)\n"
    "2024/05/31 14:03:38.000  42.3  -71.1  -18.9  2  11  0.4  0.3\n2024/05/31 14:03:39.000  43  -71  0  7  0  9  9\n",
    "buildings.geojson": '{"type":"FeatureCollection","features":[{"properties":{"building":"yes"},"geometry":'
    '{"type":"MultiPolygon","coordinates":[[[[0,0],[4,0],[4,4],[0,4],[0,0]],[[1,1],[2,1],[2,2],[1,2],[1,1]]],'
    '[[[5,0,9],[7,2,9],[7,0,9],[5,2,9],[5,0,9]]]]}},{"geometry":{"type":"Point","coordinates":[1,1]}},{"geometry":null},'
    '{"properties":{"leisure":"park"},"geometry":{"type":"Polygon","coordinates":[[[9,0],[9,9],[8,9],[9,0]]]}}]}',
}


@pytest.fixture
def sample(tmp_path):
    """Write one of the samples, and give its path."""

    def write(name):
        content = SAMPLES[name]
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def nmea():
    return lambda *bodies: "".join(map(sentence, bodies))


@pytest.fixture
def scat_lines():
    return SCAT_LINES
