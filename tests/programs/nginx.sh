# shellcheck shell=bash
# Packages: nginx-light curl
echo 'body {}' >style.css
cat >nginx.conf <<END
pid nginx.pid;
events {}
http {
	include /etc/nginx/mime.types;
	access_log off;
	sendfile on;
	$(printf '%s_temp_path temporary;\n' client_body fastcgi proxy scgi uwsgi)
	server { listen 127.0.0.1:8080; root .; }
}
END
nginx -p "$PWD" -c nginx.conf -e stderr
curl -sS -w '%{content_type}\n' http://127.0.0.1:8080/style.css
kill "$(<nginx.pid)"
