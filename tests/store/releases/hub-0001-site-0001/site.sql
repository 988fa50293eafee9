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
MIIBZzCCAQ2gAwIBAgIUNVAac4AoCfFIolYTW9nrv87EQNgwCgYIKoZIzj0EAwIw
EDEOMAwGA1UECgwFYWxpY2UwHhcNMjYxMjI0MDUwODUyWhcNNDYxMjIwMDUwODUy
WjAQMQ4wDAYDVQQKDAVhbGljZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABJcf
cT5vC/Hszc0GXZS6SM9U5ZVejagYqVMKrMNnYj0yc99uPC03/1I8EAoPulUQUcbZ
cnnlB64wOf+GTuIYMTCjRTBDMB0GA1UdDgQWBBR2H27NfgfoN8T//LWWQUStZ/b9
8DASBgNVHRMBAf8ECDAGAQH/AgEAMA4GA1UdDwEB/wQEAwIBBjAKBggqhkjOPQQD
AgNIADBFAiBZ+eMXPta5qVSpqfFsmgsCXJ8D+ppFE+ylYecRHdjI/AIhAIxV9wcS
85505za+tLSdTbR3nvQQ5T+aWK7YZQ6JwM64
-----END CERTIFICATE-----
',CAST('"-----BEGIN CERTIFICATE-----\nMIIBZTCCAQugAwIBAgIUUGRzcd1LZ1RiWBeDxYCZf+3kBXUwCgYIKoZIzj0EAwIw\nDzENMAsGA1UECgwEQGh1YjAeFw0yNjEyMjQwNTA4NTBaFw00NjEyMjAwNTA4NTBa\nMA8xDTALBgNVBAoMBEBodWIwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATtFUsx\nOCc9Sf2vkF3Ucd4u9Ra/Nmr2rfML2KI+qgEs0m6vu102aWwnQUsta0W4paJ5lkC4\nyVStEMEzKWqj5u0Uo0UwQzAdBgNVHQ4EFgQU+pb6+A/cbcfpR7qt/e9q9B4Wj8Iw\nEgYDVR0TAQH/BAgwBgEB/wIBADAOBgNVHQ8BAf8EBAMCAQYwCgYIKoZIzj0EAwID\nSAAwRQIhAJaCcrAq9ttkEo1VW5l6uJM0WZ/2ZHa0cdQnZtZeWSg7AiAmOmwR1wEK\nx4M4Ygv9k3mrq9Srh+gkxM8NSLynwxs5rw==\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('apps','553fa3044688e0c4edfc903b668c6d672f1dcb30f182bc1da8759206944850a8',CAST('{"type":"App","name":"own","roles":[{"names":[],"program":{"command":["date"],"image":"i:1","expands":true}}],"owner":"alice"}' AS BLOB));
INSERT INTO "records" VALUES('claims','data:ids.csv',CAST('"ids"' AS BLOB));
INSERT INTO "records" VALUES('tables','ids',CAST('{"domain":"alice","name":"ids","uri":"ids.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double"},"columns":[{"name":"id"}]}' AS BLOB));
INSERT INTO "records" VALUES('roots','bob',CAST('"-----BEGIN CERTIFICATE-----\nMIIBYjCCAQmgAwIBAgIUBLhOHdoUMSELnH5U/vYEBHNA3TowCgYIKoZIzj0EAwIw\nDjEMMAoGA1UECgwDYm9iMB4XDTI2MTIyNDA1MDg1MloXDTQ2MTIyMDA1MDg1Mlow\nDjEMMAoGA1UECgwDYm9iMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEuyflOpPy\noGhOAWCMAdRicS53buol6y7VHX7ZjMJFSB0J3jW5TFln8pnSbHz315OHiv7hOOn7\nTjFii+tfOP/vqaNFMEMwHQYDVR0OBBYEFAnJPMN92DNKtZyxmD95XGSBK8NDMBIG\nA1UdEwEB/wQIMAYBAf8CAQAwDgYDVR0PAQH/BAQDAgEGMAoGCCqGSM49BAMCA0cA\nMEQCIEBiEUEv3cUiaOT9GxqRFDyyBBoHGcLZlMrARoTbEhxYAiA5m6Ojn1yb884v\n68/LqkDKLI3eHwlERDb3zM0YHEsq5g==\n-----END CERTIFICATE-----\n"' AS BLOB));
INSERT INTO "records" VALUES('withheld','99cbb539e02e4950-0-1.1',CAST('{"at":1798175336.618517,"reason":{"code":"Note","message":"ran ECDH on Curve25519 with the built-in engine; read 2 rows, skipped 0 with an empty key, matched 2 keys, wrote 2 rows","party":"alice","next":"","detail":""},"public":"left a note, which stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('claims','data:both.csv',CAST('"both"' AS BLOB));
INSERT INTO "records" VALUES('tables','both',CAST('{"domain":"alice","name":"both","uri":"both.csv","layout":{"format":"csv","encoding":"utf-8","separator":",","header_line":1,"quoting":"double","verbatim":true},"columns":[{"name":"id"}],"written_by":"psi-5j8kg3c"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','c9ce37751638abc4-0-1.1',CAST('{"at":1798175336.9276273,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','c9ce37751638abc4-0-2.1',CAST('{"at":1798175336.9644861,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','c9ce37751638abc4-0-3.1',CAST('{"at":1798175337.0239177,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
INSERT INTO "records" VALUES('withheld','c9ce37751638abc4-0-4.1',CAST('{"at":1798175337.0579383,"reason":{"code":"AppError","message":"KeyError: age","party":"alice","next":"","detail":""},"public":"exited with status 3; what it wrote stays at its site"}' AS BLOB));
COMMIT;
