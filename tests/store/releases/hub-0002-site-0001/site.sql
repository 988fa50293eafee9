BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE records (
	shelf VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (shelf, "key")
);
INSERT INTO "records" VALUES('enrolled','-----BEGIN CERTIFICATE-----
MIIBaDCCAQ2gAwIBAgIUacnJN2cmf8ujugZ8DGXEpaQGTGowCgYIKoZIzj0EAwIw
EDEOMAwGA1UECgwFYWxpY2UwHhcNMjYxMjMxMDQ0OTUyWhcNNDYxMjI3MDQ0OTUy
WjAQMQ4wDAYDVQQKDAVhbGljZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABJ+m
AKM+VAvmMMAGZ6KV7WrVxzT26iKYZSTuyELO313r753JwMHv1jx4N5xIw0QSkRCe
Y1V95lzMmU4DtIfnBdyjRTBDMB0GA1UdDgQWBBQFGziDRHzV4JXcxjl8iomVMnPG
uzASBgNVHRMBAf8ECDAGAQH/AgEAMA4GA1UdDwEB/wQEAwIBBjAKBggqhkjOPQQD
AgNJADBGAiEA+2w4YcWIEmQQqrwm6MC4AjppC2/AkturW5z8buZmL+ACIQD6OEvl
wssAHgmgzIZR+L8IJP0YGQW4lgHf3kZhPKOw8g==
-----END CERTIFICATE-----
',CAST('"-----BEGIN CERTIFICATE-----\nMIIBZjCCAQugAwIBAgIUG542oQu0HbJ1VbPJZ/k2jzR7OgYwCgYIKoZIzj0EAwIw\nDzENMAsGA1UECgwEQGh1YjAeFw0yNjEyMzEwNDQ5NDlaFw00NjEyMjcwNDQ5NDla\nMA8xDTALBgNVBAoMBEBodWIwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAASJ6AW3\njRRvIwWzNPQzOemjTf+zfegpNBZnD/4rbwj5rpR8dUtaXz5s5/usGGNfDz6ceG2Q\nu3A1RGmWoXw9yXG8o0UwQzAdBgNVHQ4EFgQUksME6oHBt1kfdqoWdo1gC7ZILzkw\nEgYDVR0TAQH/BAgwBgEB/wIBADAOBgNVHQ8BAf8EBAMCAQYwCgYIKoZIzj0EAwID\nSQAwRgIhAK9YQAnrZDO+nsbmgvNM3olNuSKvbHEWHj7dDEYxG50pAiEAoR4OHv0J\nauaVECpddVAEnHL3HJHvzV3UKH5B8SxvVz0=\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('applied','schedule/nightly',CAST('[{"definition":{"type":"Schedule","domain":"alice","name":"nightly","cron":"@daily","job":{"name":"nightly","initiator":"alice","tasks":[{"name":"main","parties":[{"domain":"alice","program":{"command":["date"],"image":"i","expands":true},"minimum":1,"completions":1,"queue_alias":"default","placement":{},"rules":[{"on":"Failed","action":"RestartReplica"}]}],"contracts":[{"name":"pod"}],"retries":6,"grace":30}],"origin":{"kind":"Job","api_version":"batch/v1","document":"{\"apiVersion\": \"batch/v1\", \"kind\": \"Job\", \"metadata\": {}, \"spec\": {\"template\": {\"spec\": {\"restartPolicy\": \"Never\", \"containers\": [{\"name\": \"c\", \"image\": \"i\", \"command\": [\"date\"]}]}}}}"}},"suspended":true,"origin":{"kind":"CronJob","api_version":"batch/v1","document":"{\"apiVersion\":\"batch/v1\",\"kind\":\"CronJob\",\"metadata\":{\"name\":\"nightly\"},\"spec\":{\"schedule\":\"@daily\",\"suspend\":true,\"jobTemplate\":{\"spec\":{\"template\":{\"spec\":{\"restartPolicy\":\"Never\",\"containers\":[{\"name\":\"c\",\"image\":\"i\",\"command\":[\"date\"]}]}}}}}}"}},"person":"admin","since":1798778993.633657}]' AS BLOB));
INSERT INTO "records" VALUES('applied','template/step',CAST('[{"definition":{"type":"Template","domain":"alice","name":"step","job":{"name":"step","initiator":"alice","tasks":[{"name":"main","parties":[{"domain":"alice","role":"t","program":{"command":["date"],"image":"i","expands":true},"minimum":1,"min_succeeded":1,"placement":{},"rules":[{"on":"Failed","action":"RestartReplica"}]}],"contracts":[{"name":"pod"}],"min_succeeded":1,"retries":3,"grace":30}]},"origin":{"kind":"JobTemplate","api_version":"flow.volcano.sh/v1alpha1","document":"{\"apiVersion\":\"flow.volcano.sh/v1alpha1\",\"kind\":\"JobTemplate\",\"metadata\":{\"name\":\"step\"},\"spec\":{\"tasks\":[{\"name\":\"t\",\"replicas\":1,\"template\":{\"spec\":{\"containers\":[{\"name\":\"c\",\"image\":\"i\",\"command\":[\"date\"]}]}}}]}}"}},"person":"admin","since":1798778993.6400585}]' AS BLOB));
INSERT INTO "records" VALUES('apps','553fa3044688e0c4edfc903b668c6d672f1dcb30f182bc1da8759206944850a8',CAST('{"type":"App","name":"own","roles":[{"names":[],"program":{"command":["date"],"image":"i:1","expands":true}}],"owner":"alice"}' AS BLOB));
INSERT INTO "records" VALUES('claims','data:ids.csv',CAST('"ids"' AS BLOB));
INSERT INTO "records" VALUES('tables','ids',CAST('{"domain":"alice","name":"ids","uri":"ids.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double"},"columns":[{"name":"id"}]}' AS BLOB));
INSERT INTO "records" VALUES('audit','head',CAST('[8,"db4edb799d8f6fcd2bff5bb5f2b4d53765d379920bc0c8eb310b4faac98fc11d"]' AS BLOB));
INSERT INTO "records" VALUES('roots','bob',CAST('"-----BEGIN CERTIFICATE-----\nMIIBZDCCAQmgAwIBAgIUQRePa9kGYX5totw1HyqRMV6z4zAwCgYIKoZIzj0EAwIw\nDjEMMAoGA1UECgwDYm9iMB4XDTI2MTIzMTA0NDk1MloXDTQ2MTIyNzA0NDk1Mlow\nDjEMMAoGA1UECgwDYm9iMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEVfUVs9fd\n7AtJb6M3vtL30J3JOtGnApRBrBASnXn0hg7ANpJW6M8VC4XOrddkvIA9+ZRwcIPV\nX0/ceOnIKWr+YKNFMEMwHQYDVR0OBBYEFHjdPv3myXAbJmrb2aQngOSuxr6/MBIG\nA1UdEwEB/wQIMAYBAf8CAQAwDgYDVR0PAQH/BAQDAgEGMAoGCCqGSM49BAMCA0kA\nMEYCIQCPpUUWZ8ghC0zjtiqvBni9sqjctcS8lFkFzJfk26rFFAIhAPcUubjXxv+8\n2ief2Cvg5WJHTqhzd2pu8yDAhIaqaF6Y\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('partners','bob',CAST('{"since":"2027-01-01T04:49:55.492227Z","shown":{"root":"-----BEGIN CERTIFICATE-----\nMIIBZDCCAQmgAwIBAgIUQRePa9kGYX5totw1HyqRMV6z4zAwCgYIKoZIzj0EAwIw\nDjEMMAoGA1UECgwDYm9iMB4XDTI2MTIzMTA0NDk1MloXDTQ2MTIyNzA0NDk1Mlow\nDjEMMAoGA1UECgwDYm9iMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEVfUVs9fd\n7AtJb6M3vtL30J3JOtGnApRBrBASnXn0hg7ANpJW6M8VC4XOrddkvIA9+ZRwcIPV\nX0/ceOnIKWr+YKNFMEMwHQYDVR0OBBYEFHjdPv3myXAbJmrb2aQngOSuxr6/MBIG\nA1UdEwEB/wQIMAYBAf8CAQAwDgYDVR0PAQH/BAQDAgEGMAoGCCqGSM49BAMCA0kA\nMEYCIQCPpUUWZ8ghC0zjtiqvBni9sqjctcS8lFkFzJfk26rFFAIhAPcUubjXxv+8\n2ief2Cvg5WJHTqhzd2pu8yDAhIaqaF6Y\n-----END CERTIFICATE-----\n","gateway":"http://127.0.0.1:12796"}}' AS BLOB));
INSERT INTO "records" VALUES('withheld','22962a5f2f311c00-0-1.1',CAST('{"at":1798778996.8802693,"reason":{"code":"Note","message":"ran ECDH on Curve25519 with the built-in engine; read 2 rows, skipped 0 with an empty key, matched 2 keys, wrote 2 rows","party":"alice","next":"","detail":""},"public":"left a note, which stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('claims','data:both.csv',CAST('"both"' AS BLOB));
INSERT INTO "records" VALUES('tables','both',CAST('{"domain":"alice","name":"both","uri":"both.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double","verbatim":true},"columns":[{"name":"id"}],"written_by":"psi-cg9hc4s"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','91c7edddf2f34608-0-1.1',CAST('{"at":1798778997.0980241,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','91c7edddf2f34608-0-2.1',CAST('{"at":1798778997.114719,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','91c7edddf2f34608-0-3.1',CAST('{"at":1798778997.1575503,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','91c7edddf2f34608-0-4.1',CAST('{"at":1798778997.1856513,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
COMMIT;
