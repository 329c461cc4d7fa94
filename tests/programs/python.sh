# shellcheck shell=bash
# Packages: python3 python3-venv
# Tags: image
python3 -m venv env
env/bin/python - <<'END'
import getpass, locale, mimetypes, multiprocessing, os, pwd, socket, sqlite3, zoneinfo
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
print(getpass.getuser() == pwd.getpwuid(os.getuid()).pw_name, locale.getpreferredencoding())
print(mimetypes.guess_type("a.docx"), socket.getservbyname("https"), zoneinfo.ZoneInfo("Asia/Tokyo"))
print(sqlite3.connect("a.db").execute("select 6 * 7").fetchone())
END
