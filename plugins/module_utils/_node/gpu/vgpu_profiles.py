"""Tell whether a PCI device is a vGPU. A guest sees the physical GPU's id, and the profile in the subsystem id."""

from __future__ import annotations

from ..._core import files
from . import pci

# Subsystem ids of the profiles by device id, as drivers 535 to 595 name them. Only the kernel log tells newer ones.
PROFILES = {
    0x13BD: "11cc-11d6 1286 12ee 1339",
    0x13F2: "114c-1150 1176-1177 117d 11ae-11b1 12ec 1337",
    0x13F3: "117c 117e-1184 11aa-11ad 12ed 1338",
    0x15F7: "1265-126f 128d 12f4 133f 137d 138c-138d",
    0x15F8: "1221-122b 128c 12f2 133d 137c 138a-138b",
    0x15F9: "122c-1236 128b 12f3 133e 137b 1388-1389",
    0x1B38: "11e7-11f7 1287 12b1-12b3 12ef 133a 137e 1381-1384 13b0-13b2 13d0",
    0x1BB3: "1203-120b 1288 12f1 133c 136d-136f 1380 1385",
    0x1BB4: "11f8-1202 1289 12f0 133b 137f 1386-1387",
    0x1DB1: "1259-1263 128e 12f6 1341 1378 138e-138f",
    0x1DB3: "1290-129b 12f9 1344 137a 1398-1399",
    0x1DB4: "124e-1258 128f 12f5 1340 1379 1393-1394",
    0x1DB5: "12cb-12d8 12f8 1343 1376 1390-1392",
    0x1DB6: "12bd-12ca 12f7 1342 1377 1395-1397 13cd-13cf",
    0x1DF6: "13e1 13e3 13e5-13f4",
    0x1E30: "1325-1336 13b9-13cc 1437-144c",
    0x1E37: "1347-1349 136a-136c 13a4-13a9",
    0x1E78: "13f7-1431 1436",
    0x1EB8: "1309-1315 1345 1367-1369 1375 139a-139b",
    0x20B0: "146f-1479 160c 1840",
    0x20B2: "1523-152e 160d 1841",
    0x20B5: "1591-159c 160f 183e",
    0x20B7: "1589-1590 1610 183c",
    0x20F1: "1493-149d 160e 183d",
    0x20F3: "17b2-17be 1842",
    0x20F5: "17bf-17cb 183f",
    0x20F6: "17cc-17d7 1843",
    0x2230: "14fa-150f 1514-151a 2203",
    0x2231: "1562-1573 1578-157c 2205",
    0x2233: "165c-166d 1672-1676 2204",
    0x2235: "14d5-14ea 14f3-14f9 2206",
    0x2236: "14b6-14c7 14d0-14d4 2207",
    0x2237: "162a-163b",
    0x2238: "16a3-16b0 16b6-16b9 2208",
    0x230E: "20f5-2107",
    0x2321: "1853-1860",
    0x2322: "17e2-17ef 1845",
    0x2324: "18d5-18e3",
    0x2329: "2028-2035 2047-2048",
    0x232C: "2108-2117",
    0x2330: "187a-1888",
    0x2331: "16d3-16de 1798 17f0 1844",
    0x2335: "206e-207b 207e-207f",
    0x2337: "18f2-18fd",
    0x2339: "18e4-18f1",
    0x233A: "1861-186e",
    0x233B: "2081-2090",
    0x2342: "18c2-18c9",
    0x2348: "20c2-20c9",
    0x25B6: "159d-159f 1600-160b 1646-1651 1655-1657 2209-220a",
    0x26B1: "1708-171d 1728-172e 21fa",
    0x26B2: "1821-182e 1835-1838 21fc",
    0x26B3: "1958-196d 1978-197e 21fb",
    0x26B5: "176d-1782 178d-1793 21fd",
    0x26B8: "174e-175f 1768-176c 21ff",
    0x26B9: "1889-189e 18ab-18b1 21fe",
    0x26BA: "1909-191e 192b-1931 2200",
    0x27B6: "1938-1949 1952-1956 2202",
    0x27B8: "172f-1740 1749-174d 2201",
    0x2901: "21d7-21dd 21ea",
    0x2941: "20cb-20d2",
    0x2BB5: "2160-21a5 21f8-21f9",
    0x2BB9: "2233-2235 2243-2245 226c-226e",
    0x3182: "22cb-22d2",
}


def is_vgpu(gpu: pci.Device) -> bool:
    folder = f"{pci.DEVICES}/{gpu.address}"
    # Other makers number their boards as they like.
    if files.peek(f"{folder}/subsystem_vendor") not in ("", pci.NVIDIA):
        return False
    subsystem = files.peek(f"{folder}/subsystem_device").lower().removeprefix("0x")
    spans = PROFILES.get(gpu.device_id, "").split()
    return len(subsystem) == 4 and any(span[:4] <= subsystem <= span[-4:] for span in spans)
