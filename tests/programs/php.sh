# shellcheck shell=bash
# Packages: php-cli php-sqlite3
# Tags: network
php <<'END'
<?php
echo implode(" ", get_loaded_extensions()), "\n", ini_get("memory_limit"), "\n";
echo (new PDO("sqlite:a.db"))->query("select 6 * 7")->fetchColumn(), "\n";
echo file_get_contents(getenv("URL"));
END
